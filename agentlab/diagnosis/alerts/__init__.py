"""Watching many metrics at once, raising one alert for each cause, and passing it on."""
