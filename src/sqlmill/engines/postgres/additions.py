"""What others have added to a relation, and so goes when it is rebuilt."""

# Each as a name and a definition that is equal for equal objects, of the row `c` of pg_class.
# The indexes of a model's config are left out. They are named by 32 hexadecimal digits.
ADDITIONS = """array(
    select array[format('%sindex %I', case when indisunique then 'unique ' end, i.relname),
        substring(pg_get_indexdef(indexrelid) from ' (USING .*)')]
    from pg_index join pg_class i on i.oid = indexrelid
    where indrelid = c.oid and i.relname !~ '^[0-9a-f]{32}$'
        and not exists (select from pg_constraint where conrelid = c.oid and conindid = indexrelid)
    union all
    select array[format('constraint %I', conname), pg_get_constraintdef(k.oid)]
    from pg_constraint k where conrelid = c.oid and contype not in ('n', 't')
    union all
    select array[format('not null on %I', attname), ''] from pg_attribute
    where attrelid = c.oid and attnum > 0 and attnotnull and not attisdropped
    union all
    select array[format('default of %I', attname), pg_get_expr(adbin, adrelid)]
    from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum where adrelid = c.oid
    union all
    select array[format('trigger %I', tgname), regexp_replace(pg_get_triggerdef(t.oid), '^.*?TRIGGER \\S+ ', '')]
    from pg_trigger t where tgrelid = c.oid and not tgisinternal
    union all
    select array[format('rule %I', rulename), regexp_replace(pg_get_ruledef(r.oid), '^CREATE RULE \\S+ AS\\s+', '')]
    from pg_rewrite r where ev_class = c.oid and rulename <> '_RETURN'
    union all
    select array[format('policy %I', polname), coalesce(pg_get_expr(polqual, polrelid), '')]
    from pg_policy where polrelid = c.oid
    union all
    select array[format('statistics %I', stxname), ''] from pg_statistic_ext where stxrelid = c.oid
    union all
    select array[format('place in the publication %I', pubname), '']
    from pg_publication_rel join pg_publication p on p.oid = prpubid where prrelid = c.oid
)"""
