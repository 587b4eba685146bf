"""Where rows come from: synthetic draws, tables and tensors, and their splits."""
