"""The experiments of `tasklib reproduce`. `base.Experiment` is their interface, and `reproduce` lists them."""
