"""popstrata beside its peers, on the same cores in one run. Each section is a module with a `rows`."""
