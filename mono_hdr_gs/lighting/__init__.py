"""Light at a point in the scene: panoramas, illuminance and meter readings."""
