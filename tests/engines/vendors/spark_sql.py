"""What Databricks and Glue share: Spark's SQL, on DuckDB."""

from engines.vendors.recording import OnDuckDB, text_answer
from sqlglot import exp


def unquoted(name):
    return name.replace("`", "").removeprefix("glue_catalog.")


def describe(recorder, relation):
    return text_answer("col_name data_type comment", [(*each, None) for each in recorder.columns(unquoted(relation))])


def overwrite(recorder, relation, query):
    recorder.run(f"delete from {unquoted(relation)}")
    return recorder.answer(f"insert into {relation} {query}")


def overwrite_partitions(recorder, relation, column, query):
    recorder.answer(f"delete from {relation} where {column} in (select {column} from ({query}) as new_rows)")
    return recorder.answer(f"insert into {relation} {query}")


class SparkSql(OnDuckDB):
    rules = (
        (r"(refresh|set|optimize) ", ""),
        (r"describe (?:table )?(?:extended )?(\S+)$", describe),
        (r"insert overwrite table (\S+) partition \((\w+)\) (.*)", overwrite_partitions),
        (r"insert overwrite (?:table )?(\S+) (.*)", overwrite),
    )

    def answer(self, sql, parameters=()):
        for value in parameters or ():
            sql = sql.replace("%s", f"'{value}'", 1)
        return super().answer(sql)

    def adapted(self, tree):
        """In a MERGE, a star means the target's columns, by name."""
        if isinstance(tree, exp.Merge):
            names = [name for name, _ in self.columns(exp.table_name(tree.this))]
            values = [exp.column(name, tree.args["using"].alias) for name in names]
            for action in tree.find_all(exp.Insert, exp.Update):
                if isinstance(action.this, exp.Star):
                    action.set("this", exp.tuple_(*names))
                    action.set("expression", exp.tuple_(*values))
                elif action.expressions == [exp.Star()]:
                    action.set("expressions", [exp.column(value.name).eq(value) for value in values])
        return tree
