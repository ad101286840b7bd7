"""One module or folder for each documented command. Each returns a `Report`."""
