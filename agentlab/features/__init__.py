"""What can be told from traces alone: vectors, tool roles, peers, findings and scores."""
