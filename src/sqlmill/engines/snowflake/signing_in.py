"""From a profile to a Snowflake session. The driver renews the session's token as it expires."""

from __future__ import annotations

import base64
import time
from pathlib import Path
from typing import Any

import requests
import snowflake.connector
from cryptography.hazmat.primitives import serialization
from snowflake.connector import errors

from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

_DRIVER_KEYS = (
    *("account", "user", "password", "role", "warehouse", "database", "schema", "authenticator", "token"),
    *("host", "port", "protocol", "proxy_host", "proxy_port", "client_session_keep_alive"),
    *("workload_identity_provider", "workload_identity_entra_resource", "platform_detection_timeout_seconds"),
)
_PASSING = (
    *(errors.OperationalError, errors.InternalServerError, errors.ServiceUnavailableError),
    *(errors.BadGatewayError, errors.GatewayTimeoutError, errors.RequestTimeoutError),
)


def _private_key(settings: Json) -> bytes:
    """A PEM file, PEM text or DER in base 64, as the DER that the driver takes."""
    passphrase = str(settings["private_key_passphrase"]).encode() if settings.get("private_key_passphrase") else None
    try:
        text = settings.get("private_key") or Path(settings["private_key_path"]).expanduser().read_text()
        if "-----BEGIN" in text:
            key = serialization.load_pem_private_key(text.encode(), passphrase)
        else:
            key = serialization.load_der_private_key(base64.b64decode(text), passphrase)
    except (OSError, ValueError, TypeError) as error:
        raise DatabaseError(f"Could not read the private key: {error}") from None
    der: bytes = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return der


def _access_token(settings: Json) -> str:
    """An access token lasts ten minutes, so each connection gets its own from the refresh token."""
    host = settings.get("host") or f"{settings['account']}.snowflakecomputing.com"
    port = f":{settings['port']}" if settings.get("port") else ""
    try:
        answer = requests.post(
            f"{settings.get('protocol') or 'https'}://{host}{port}/oauth/token-request",
            {"grant_type": "refresh_token", "refresh_token": settings["token"]},
            auth=(settings["oauth_client_id"], settings["oauth_client_secret"]),
            timeout=60,
        ).json()
    except requests.RequestException as error:
        raise DatabaseError(f"Could not get an OAuth token: {error}") from None
    if not answer.get("access_token"):
        raise DatabaseError(f"Snowflake gave no OAuth token: {answer.get('message') or answer.get('error')}")
    return str(answer["access_token"])


def driver_arguments(settings: Json) -> Json:
    arguments: Json = {
        "application": "sqlmill",
        "autocommit": True,
        "platform_detection_timeout_seconds": 0,  # or the driver asks each cloud's metadata address where it runs
        "client_store_temporary_credential": True,
        "client_request_mfa_token": True,
        "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False},
    } | {key: settings[key] for key in _DRIVER_KEYS if settings.get(key) is not None}
    if "password" in arguments:
        arguments["password"] = str(arguments["password"])
    for key in ("query_tag", "s3_stage_vpce_dns_name"):
        if settings.get(key):
            arguments["session_parameters"][key.upper()] = str(settings[key])
    if settings.get("insecure_mode"):
        arguments["disable_ocsp_checks"] = True
    if settings.get("private_key") or settings.get("private_key_path"):
        arguments["private_key"] = _private_key(settings)
    if settings.get("oauth_client_id"):
        arguments["token"] = _access_token(settings)
    if settings.get("authenticator") == "jwt":  # dbt's name for a token from an outside provider
        arguments["authenticator"] = "oauth"
    return arguments


def open_connection(settings: Json) -> Any:
    repeated: tuple[type[Exception], ...] = _PASSING
    if settings.get("retry_all") or settings.get("retry_on_database_errors"):
        repeated += (errors.Error if settings.get("retry_all") else errors.DatabaseError,)
    attempt = 0
    while True:
        try:
            return snowflake.connector.connect(**driver_arguments(settings))
        except errors.Error as error:
            if not isinstance(error, repeated) or attempt >= settings.get("connect_retries", 1):
                raise DatabaseError(str(error.raw_msg or error)) from None
        time.sleep(settings.get("connect_timeout", attempt**2))
        attempt += 1
