"""`subwordlab run` takes a corpus through every stage, from tokenizers to a scored model."""
