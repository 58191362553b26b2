"""One file for each family of models, which turns it into the word-level form."""
