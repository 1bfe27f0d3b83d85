"""The land that drains to an outlet."""
