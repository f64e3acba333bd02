"""Running BigQuery jobs: their settings, their cancellation, and repeating those that are safe to repeat."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from google.api_core.exceptions import GoogleAPICallError, GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from google.cloud.bigquery.table import RowIterator

from sqlmill.engines.bigquery import BigQuery
from sqlmill.engines.bigquery.signing_in import open_client
from sqlmill.engines.bigquery.writer import BEGIN
from sqlmill.engines.driver import Driver, DriverError, Response, offset_of
from sqlmill.graph.nodes import Json
from sqlmill.sql.scripts import split_statements

_TRANSIENT = {
    *("backendError", "internalError", "rateLimitExceeded"),
    *("jobBackendError", "jobInternalError", "jobRateLimitExceeded"),
}
_PLACE = re.compile(r" at \[(\d+):(\d+)\]")
_REQUEST_SECONDS = 60  # for which a request that meets a transient fault is repeated, unless the profile says otherwise


def is_all_or_nothing(sql: str) -> bool:
    """Whether a failure changes nothing. A script keeps what its earlier statements did, and so does a procedure."""
    statements = [re.sub(r"(?s)/\*.*?\*/", "", text).strip().lower() for _, text in split_statements(sql, "bigquery")]
    if statements[:1] + statements[-1:] == [BEGIN.rstrip(";"), "commit transaction"]:
        return not any(text.startswith("commit") for text in statements[:-1])
    return len(statements) == 1 and not re.search(r"^\s*(call|execute)\b", statements[0], re.M)


class BigQueryDriver(Driver):
    """Runs one job at a time, on the engine's one client."""

    engine: BigQuery
    errors = (GoogleAPIError, GoogleAuthError, OSError)
    _running: bigquery.QueryJob | bigquery.LoadJob | None = None

    def open(self) -> None:
        profile = self._profile = self.engine.profile
        self.client = self.engine.shared(lambda: open_client(self.engine), bigquery.Client.close)
        self.retry = bigquery.DEFAULT_RETRY.with_timeout(profile.job_retry_deadline_seconds or _REQUEST_SECONDS)

    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        job, rows = self.query(sql, config, limit)
        if (kind := (job.statement_type or "OK").replace("_", " ")) not in ("SELECT", "SCRIPT", "CALL"):
            return Response.counted(kind, job.num_dml_affected_rows)
        values = [row.values() for row in rows]
        return Response("OK", None, [field.name for field in rows.schema], values)

    def translate(self, error: Exception, sql: str) -> DriverError:
        if not isinstance(error, GoogleAPICallError):
            return super().translate(error, sql)
        message = next((each.get("message") for each in error.errors if isinstance(each, dict)), None) or error.message
        offset = offset_of(sql, int(place[1]), int(place[2]) - 1) if (place := _PLACE.search(message)) else None
        return DriverError(_PLACE.sub("", message), offset, is_absence=isinstance(error, NotFound))

    def interrupt(self) -> None:
        with suppress(*self.errors):
            if (job := self._running) is not None:
                self.client.cancel_job(job.job_id, job.project, job.location, retry=None, timeout=10)

    def _configuration(self, config: Json, dry_run: bool) -> bigquery.QueryJobConfig:
        def setting(key: str) -> str | int | None:
            return config.get(key) or self._profile.given(key).get(key)

        job = bigquery.QueryJobConfig(use_legacy_sql=False, dry_run=dry_run)
        job.priority = (self._profile.priority or "interactive").upper()
        if limit := setting("maximum_bytes_billed"):
            job.maximum_bytes_billed = int(limit)
        if seconds := setting("job_execution_timeout_seconds"):
            job.job_timeout_ms = 1000 * int(seconds)  # the server stops it, even if this process has gone
        if reservation := setting("reservation"):
            job.reservation = reservation
        return job

    def submit(self, sql: str, config: Json, dry_run: bool = False) -> bigquery.QueryJob:
        # The client names the job itself, so that a request which is repeated cannot start a second one.
        return self.client.query(
            sql,
            self._configuration(config, dry_run),
            retry=self.retry,
            job_retry=None,
            timeout=self._profile.job_creation_timeout_seconds,
        )

    def wait(self, job: bigquery.QueryJob | bigquery.LoadJob, **arguments: object) -> RowIterator:
        self._running = job
        try:
            if self.cancelled:  # while the job was being made
                self.interrupt()
            return job.result(retry=self.retry, **arguments)
        except Exception:
            if job.state != "DONE":  # it must not write its rows after its node has been reported as failed
                self.interrupt()
            raise
        finally:
            self._running = None

    def query(self, sql: str, config: Json, limit: int | None = None) -> tuple[bigquery.QueryJob, RowIterator]:
        """The finished job, and its rows, which the client fetches a page at a time."""
        deadline = time.monotonic() + (self._profile.job_retry_deadline_seconds or float("inf"))
        attempt = 0
        while True:
            job = self.submit(sql, config)
            try:
                return job, self.wait(job, max_results=limit, job_retry=None)
            except GoogleAPICallError:
                # Only the job's own record shows that it failed. After a lost answer it may have run.
                is_transient = (job.error_result or {}).get("reason") in _TRANSIENT
                has_time = attempt < self._profile.job_retries and time.monotonic() < deadline
                if not (is_transient and has_time and is_all_or_nothing(sql)) or self.cancelled:
                    raise
            time.sleep(min(2**attempt, 32))
            attempt += 1
