"""Match changes against a source's alert rules, and deliver digests through Apprise.

A digest is one alert message. `sending` drives the work: `builder` makes digests from `sections`,
`rivals` and `topics`, `outbox` stores them, and `delivery` sends them. `sources/alert_rules.py`
parses the rules.
"""

from extraction_pipeline.outputs.alerts.sending import (
    check_alerts,
    describe_undelivered,
    send_alerts,
    send_rival_alerts,
)

__all__ = ["check_alerts", "describe_undelivered", "send_alerts", "send_rival_alerts"]
