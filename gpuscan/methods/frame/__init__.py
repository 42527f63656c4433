"""What the verbs share: a run's log, record and files, and the steps of a search."""
