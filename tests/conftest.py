from hypothesis import HealthCheck, settings

# The same cases on every run, and no clock: a kernel's first call compiles it.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
