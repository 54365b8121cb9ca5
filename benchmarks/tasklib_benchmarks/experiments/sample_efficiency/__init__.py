"""The sample-efficiency benchmark (`tasklib reproduce race`): the target steps that each agent needs to converge."""
