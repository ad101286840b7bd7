"""What a CI job does around the commands: the recipe, the comment and the saved snapshot."""
