"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

from sqlmill.engines.capabilities import Capabilities
from sqlmill.engines.engine import Engine
from sqlmill.engines.mysql.dialect import MariaDBColumn, MariaDBDialect, MySQLColumn, MySQLDdl, MySQLDialect
from sqlmill.engines.profile import Profile, Public, Secret
from sqlmill.engines.relation import Policy, Relation


class MySQLProfile(Profile, frozen=True, kw_only=True):
    aliases = {"host": "server", "user": "username", "UID": "username", "PWD": "password"}
    ignored_keys = ("database", "driver")

    schema: str
    server: Public[str | None] = None
    unix_socket: Public[str | None] = None
    port: Public[int] = 3306
    username: Public[str | None] = None
    password: Secret[str] = ""
    charset: str | None = None
    collation: str | None = None
    ssl_disabled: bool = False
    ssl_ca: str | None = None
    ssl_cert: str | None = None
    ssl_key: str | None = None


class MySQLRelation(Relation):
    quote_character, max_name_length = "`", 64
    default_quoting = default_inclusion = Policy(database=False)

    def subquery(self, select: str, alias: str) -> str:
        """The driver removes the outer alias if the user wrote one. The inner one stays in a view's text."""
        return f"(select * from ({select}) {alias}) {alias}"


class MySQL(Engine):
    profile_type = "mysql"
    profile: MySQLProfile
    profile_class = MySQLProfile
    connection_class = "sqlmill.engines.mysql.connection:MySQLConnection"
    dialect, ddl, relation, column = MySQLDialect(), MySQLDdl, MySQLRelation, MySQLColumn
    capabilities = Capabilities(
        has_transactions=False,
        puts_back=True,
        has_read_only_mode=True,
        subqueries_keep_order=False,
        casts_to_any_type=False,
        compares_text_exactly=False,
        comments_on_views=False,
        constraints=("check", "not_null", "unique", "primary_key", "custom"),
        own_materializations=("incremental", "snapshot"),
    )
    requirement = "sqlmill[mysql]"
    starter_profile = (
        *("server: localhost", "port: 3306", "username: analyst"),
        *("password: \"{{ env_var('DBT_ENV_SECRET_PASSWORD') }}\"", "schema: analytics"),
    )

    def address(self) -> object:
        return self.profile.server or self.profile.unix_socket, self.profile.port

    def fold(self, name: str, quoted: bool) -> str:
        """On Linux a table's name has case, quoted or not. `kind_of` asks the server, which may ignore it."""
        return name

    def fold_column(self, stored: str) -> str:
        return stored.lower()


class MySQL5(MySQL):
    profile_type = "mysql5"


class MariaDB(MySQL):
    profile_type = "mariadb"
    dialect, column = MariaDBDialect(), MariaDBColumn
