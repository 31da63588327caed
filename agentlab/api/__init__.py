"""The objects that users hold. They delegate all work to the layers below."""
