"""World models and their forecasts."""
