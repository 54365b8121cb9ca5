"""Selection of a few sources whose policies perform well across many tasks."""
