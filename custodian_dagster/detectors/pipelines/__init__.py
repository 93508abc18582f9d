"""Failed and skipped models, failed tests and failed jobs, as other tools recorded them."""
