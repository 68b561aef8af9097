"""Match changes against a source's alert rules, and deliver digests through Apprise."""

from extraction_pipeline.alerts.sending import (
    check_alerts,
    send_alerts,
    send_rival_alerts,
    undelivered,
)

__all__ = ["check_alerts", "send_alerts", "send_rival_alerts", "undelivered"]
