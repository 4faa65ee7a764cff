"""One subject's alerts: each episode is raised once, resolved once, and archived first."""

from embryostream.schemas.messages import Alert, AlertKind, Basis, Finding
from embryostream.storage.outbox import Outbox


class AlertBook:
    def __init__(self, outbox: Outbox, subject: str) -> None:
        self._outbox, self._subject = outbox, subject
        stored = sorted(
            outbox.archive.alerts(subject), key=lambda a: (a.episode, bool(a.resolved_at))
        )
        self._alerts = {alert.id: alert for alert in stored}

    def last(self, kind: AlertKind) -> Alert | None:
        return next((a for a in reversed(self._alerts.values()) if a.kind == kind), None)

    def open(self, kind: AlertKind) -> Alert | None:
        last = self.last(kind)
        return last if last and not last.resolved_at else None

    def publish_again(self) -> None:
        """Stored does not mean published: whoever stored these may have died in between."""
        if self._alerts:
            self._outbox.publish(list(self._alerts.values()))

    def update(
        self,
        kind: AlertKind,
        finding: Finding | None,
        hours: float | None = None,
        basis: Basis | None = None,
    ) -> None:
        """Bring a kind of alert into line with what holds now."""
        current, now = self.open(kind), self._outbox.now()
        if current and finding and set(finding.concerns) <= set(current.finding.concerns):
            return
        if current:
            self._record(current.model_copy(update={"resolved_at": now, "resolved_hours": hours}))
        if finding:
            last = self.last(kind)
            self._record(
                Alert(
                    subject=self._subject,
                    kind=kind,
                    episode=last.episode + 1 if last else 1,
                    finding=finding,
                    basis=basis,
                    raised_at=now,
                    raised_hours=hours,
                )
            )

    def _record(self, alert: Alert) -> None:
        self._outbox.alert(alert)
        self._alerts[alert.id] = alert
