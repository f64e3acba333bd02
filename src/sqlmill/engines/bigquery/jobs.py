"""Running BigQuery jobs: their settings, their cancellation, and repeating those that are safe to repeat."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from google.api_core.exceptions import GoogleAPICallError, GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from sqlmill.engines.bigquery.writer import BEGIN
from sqlmill.engines.statements import offset_of
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json
from sqlmill.sql.scripts import split_statements

_PASSING = {
    *("backendError", "internalError", "rateLimitExceeded"),
    *("jobBackendError", "jobInternalError", "jobRateLimitExceeded"),
}
_PLACE = re.compile(r" at \[(\d+):(\d+)\]")
_REQUEST_SECONDS = 60  # for which a request that meets a passing fault is repeated, unless the profile says otherwise


class BigQueryError(DatabaseError):
    status: int | None = None  # HTTP's


@contextmanager
def translating(sql: str = "") -> Iterator[None]:
    try:
        yield
    except GoogleAPICallError as error:
        message = next((each.get("message") for each in error.errors if isinstance(each, dict)), None) or error.message
        translated = BigQueryError(_PLACE.sub("", message))
        translated.status = error.code
        if place := _PLACE.search(message):
            translated.offset = offset_of(sql, int(place[1]), int(place[2]) - 1)
        raise translated from None
    except (GoogleAPIError, GoogleAuthError, OSError) as error:
        raise BigQueryError(str(error)) from None


def is_all_or_nothing(sql: str) -> bool:
    """A script that fails keeps what its earlier statements did, and so does a procedure."""
    statements = [re.sub(r"(?s)/\*.*?\*/", "", text).strip().lower() for _, text in split_statements(sql, "bigquery")]
    if statements[:1] + statements[-1:] == [BEGIN.rstrip(";"), "commit transaction"]:
        return not any(text.startswith("commit") for text in statements[:-1])
    return len(statements) == 1 and not re.search(r"^\s*(call|execute)\b", statements[0], re.M)


class Jobs:
    """One at a time."""

    def __init__(self, client: Any, settings: Json) -> None:
        self._client, self._settings = client, settings
        self.retry = bigquery.DEFAULT_RETRY.with_timeout(settings.get("job_retry_deadline_seconds") or _REQUEST_SECONDS)
        self._running: Any = None

    def cancel(self) -> None:
        with suppress(GoogleAPIError, GoogleAuthError, OSError):
            if (job := self._running) is not None:
                self._client.cancel_job(job.job_id, job.project, job.location, retry=None, timeout=10)

    def _configuration(self, config: Json, dry_run: bool) -> Any:
        def setting(key: str) -> Any:
            return config.get(key) or self._settings.get(key)

        job = bigquery.QueryJobConfig(use_legacy_sql=False, dry_run=dry_run)
        job.priority = str(self._settings.get("priority") or "interactive").upper()
        if limit := setting("maximum_bytes_billed"):
            job.maximum_bytes_billed = int(limit)
        if seconds := setting("job_execution_timeout_seconds"):
            job.job_timeout_ms = 1000 * int(seconds)  # the server stops it, even if this process has gone
        if reservation := setting("reservation"):
            job.reservation = reservation
        return job

    def submit(self, sql: str, config: Json, dry_run: bool = False) -> Any:
        # The client names the job itself, so that a request which is repeated cannot start a second one.
        return self._client.query(
            sql,
            self._configuration(config, dry_run),
            retry=self.retry,
            job_retry=None,
            timeout=self._settings.get("job_creation_timeout_seconds"),
        )

    def wait(self, job: Any, is_cancelled: Callable[[], bool], **arguments: Any) -> Any:
        self._running = job
        try:
            if is_cancelled():  # while the job was being made
                self.cancel()
            return job.result(retry=self.retry, **arguments)
        except Exception:
            if job.state != "DONE":  # it must not write its rows after its node has been reported as failed
                self.cancel()
            raise
        finally:
            self._running = None

    def query(self, sql: str, config: Json, limit: int | None, is_cancelled: Callable[[], bool]) -> tuple[Any, Any]:
        """The finished job, and its rows, which the client fetches a page at a time."""
        deadline = time.monotonic() + (self._settings.get("job_retry_deadline_seconds") or float("inf"))
        attempt = 0
        while True:
            job = self.submit(sql, config)
            try:
                return job, self.wait(job, is_cancelled, max_results=limit, job_retry=None)
            except GoogleAPICallError:
                # Only the job's own record shows that it failed. After a lost answer it may have run.
                has_passing_fault = (job.error_result or {}).get("reason") in _PASSING
                has_time = attempt < self._settings["job_retries"] and time.monotonic() < deadline
                if not (has_passing_fault and has_time and is_all_or_nothing(sql)) or is_cancelled():
                    raise
            time.sleep(min(2**attempt, 32))
            attempt += 1
