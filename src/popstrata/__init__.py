"""Infer hidden populations and each one's causal loci together, by MCMC."""
