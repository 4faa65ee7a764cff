"""The web API, its pages, the watchdog and the notifier."""
