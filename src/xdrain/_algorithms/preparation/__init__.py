"""Put what is known of the land into a DEM, before any depression is touched."""
