"""An OTLP/HTTP receiver that feeds a workspace."""
