"""From a profile to the Trino client's arguments."""

from __future__ import annotations

import os
from typing import Any

from trino import auth

from sqlmill.graph.nodes import Json

_GSS_KEYS = ("principal", "service_name", "hostname_override", "force_preemptive", "delegate")


def authentication(settings: Json) -> Any:
    match settings["method"]:
        case "ldap":
            return auth.BasicAuthentication(str(settings["user"]), str(settings["password"]))
        case "jwt":
            return auth.JWTAuthentication(settings["jwt_token"])
        case "certificate":
            return auth.CertificateAuthentication(settings["client_certificate"], settings["client_private_key"])
        case "oauth":
            return auth.OAuth2Authentication()
        case "oauth_console":
            return auth.OAuth2Authentication(auth.CompositeRedirectHandler([auth.ConsoleRedirectHandler()]))
        case "kerberos" | "gssapi":
            return _kerberos(settings)
    return None


def _kerberos(settings: Json) -> Any:
    is_gssapi = settings["method"] == "gssapi"
    kind = auth.GSSAPIAuthentication if is_gssapi else auth.KerberosAuthentication
    mutual = str(settings.get("mutual_authentication", False)).lower()
    levels = {"true": kind.MUTUAL_REQUIRED, "required": kind.MUTUAL_REQUIRED, "optional": kind.MUTUAL_OPTIONAL}
    if keytab := settings.get("keytab"):
        os.environ["KRB5_CLIENT_KTNAME"] = keytab  # the Kerberos library reads it from nowhere else
    given = {key: settings[key] for key in (*_GSS_KEYS, "sanitize_mutual_error_response") if key in settings}
    return kind(
        config=settings.get("krb5_config"),
        mutual_authentication=levels.get(mutual, kind.MUTUAL_DISABLED),
        ca_bundle=settings["cert"] if isinstance(_verification(settings), str) else None,
        **({} if is_gssapi else {"service_name": "trino"}) | given,
    )


def _verification(settings: Json) -> bool | str:
    """`cert` is a file of authorities, or a switch. The server's certificate is checked unless it says not to."""
    cert = str(settings.get("cert", True))
    return {"true": True, "false": False}.get(cert.lower(), cert)


def client_arguments(settings: Json) -> Json:
    return {
        "host": str(settings["host"]),
        "port": settings["port"],
        "user": settings.get("impersonation_user") or settings.get("user"),
        "catalog": settings["database"],
        "schema": settings["schema"],
        "source": "sqlmill",
        "http_scheme": settings.get("http_scheme", "http") if settings["method"] == "none" else "https",
        "verify": _verification(settings),
        # The client repeats only HTTP requests. That is safe: a query starts when its first page is asked for.
        "max_attempts": max(1, settings["retries"]),
        "session_properties": dict(settings.get("session_properties") or {}),
        **{key: settings.get(key) for key in ("http_headers", "client_tags", "roles", "timezone")},
    }
