"""Programs that generate Warpsmith's data. They are not part of the package."""
