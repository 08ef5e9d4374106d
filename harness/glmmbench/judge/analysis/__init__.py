"""What an analyst reads of a model: the data, checks, model choice and interpretation."""
