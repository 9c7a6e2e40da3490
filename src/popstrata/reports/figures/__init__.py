"""The figures. They use neither pyplot nor any other global state of matplotlib."""
