"""AMD's GCN and RDNA GPUs."""
