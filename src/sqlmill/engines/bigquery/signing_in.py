"""From a profile to a BigQuery client. Google's credentials renew their own tokens as these expire."""

from __future__ import annotations

import base64
import json
import os

import google.auth
from google.api_core.client_info import ClientInfo
from google.auth import impersonated_credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account
from requests.adapters import HTTPAdapter

from sqlmill.engines.bigquery import BigQuery, BigQueryProfile
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json
from sqlmill.version import __version__

# Drive is for tables that read from Sheets.
SCOPES = [f"https://www.googleapis.com/auth/{name}" for name in ("bigquery", "cloud-platform", "drive")]


def _key(given: object) -> Json:
    """A service account's key as a mapping, as JSON, or as that in base 64."""
    if isinstance(given, str):
        given = json.loads(given if given.lstrip().startswith("{") else base64.b64decode(given))
    if not isinstance(key := given, dict):
        raise ValueError("'keyfile_json' must be a mapping, or its JSON.")
    # A key that went through an environment variable often has \n for its line ends.
    return key | {"private_key": str(key.get("private_key", "")).replace("\\n", "\n")}


def credentials(profile: BigQueryProfile) -> google.auth.credentials.Credentials:
    scopes = profile.scopes or SCOPES
    match profile.method:
        case "oauth":
            own = google.auth.default(scopes=scopes)[0]
        case "service-account":
            path = os.path.expanduser(profile.keyfile or "")
            own = service_account.Credentials.from_service_account_file(path, scopes=scopes)
        case "service-account-json":
            own = service_account.Credentials.from_service_account_info(_key(profile.keyfile_json), scopes=scopes)
        case _:
            keys = ("token", "refresh_token", "client_id", "client_secret", "token_uri")
            own = user_credentials.Credentials(scopes=scopes, **{key: getattr(profile, key) for key in keys})
    if account := profile.impersonate_service_account:
        own = impersonated_credentials.Credentials(own, account, scopes)
    return own.with_quota_project(profile.quota_project) if profile.quota_project else own


def open_client(engine: BigQuery) -> bigquery.Client:
    profile = engine.profile
    try:
        signed = credentials(profile)
    except (GoogleAuthError, OSError, ValueError) as error:
        raise DatabaseError(f"Could not sign in to BigQuery by '{profile.method}': {error}") from None
    session = AuthorizedSession(signed)
    session.mount("https://", HTTPAdapter(pool_maxsize=engine.target.threads + 10))
    return bigquery.Client(
        profile.execution_project,
        signed,
        _http=session,
        location=profile.location,
        client_info=ClientInfo(user_agent=f"sqlmill/{__version__}"),
        client_options={"api_endpoint": profile.api_endpoint},
    )
