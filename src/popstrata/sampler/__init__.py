"""One sampler, with the frequency prior and the disease model as its parts. No files are touched here."""
