"""Reading and writing plain files, with no knowledge of what they hold."""
