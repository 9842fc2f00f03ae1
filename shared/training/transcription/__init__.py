"""The targets, the loss and the batches that the melody network is trained with."""
