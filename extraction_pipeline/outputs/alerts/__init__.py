"""Match changes against a source's alert rules, and deliver digests through Apprise."""

from extraction_pipeline.outputs.alerts.sending import (
    check_alerts,
    describe_undelivered,
    send_alerts,
    send_rival_alerts,
)

__all__ = ["check_alerts", "describe_undelivered", "send_alerts", "send_rival_alerts"]
