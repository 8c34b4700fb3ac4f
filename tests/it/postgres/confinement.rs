//! With `--database-url`, nothing outside the scratch schema changes, however the SQL names it.

use crate::support::Home;
use crate::support::server::Server;

/// All that the attempts below could change.
const STATE: &str = "
    SELECT concat_ws(' ', (SELECT last_value FROM public.tasks_id_seq), (SELECT count(*) FROM public.orders),
        (SELECT datacl FROM pg_database WHERE datname = 'shop'), (SELECT relacl FROM pg_class WHERE relname = 'orders'),
        (SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace),
        (SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace),
        (SELECT count(*) FROM pg_namespace WHERE nspname !~ '^pg_'), (SELECT count(*) FROM pg_largeobject_metadata),
        obj_description('total'::regproc))";

const WRITER: &str = "CREATE FUNCTION note() RETURNS int LANGUAGE plpgsql AS $$
    BEGIN EXECUTE format('INSERT INTO %I.orders VALUES (1)', 'pub' || 'lic'); RETURN 1; END $$;";

fn shop() -> (Server, Home) {
    let server = Server::start(&[]);
    server.admin().sql("CREATE DATABASE shop OWNER ann");
    server.admin_of("shop").sql(
        "GRANT ALL ON SCHEMA public TO ann; SET ROLE ann;
         CREATE TABLE orders (id int); CREATE SEQUENCE tasks_id_seq; SELECT setval('tasks_id_seq', 77);
         CREATE FUNCTION total() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    );

    let url = server.url().strip_suffix("postgres").unwrap().to_owned() + "shop";
    (server, Home::new().with("LEASELAB_DATABASE_URL", url))
}

fn dynamic(sql: &str) -> String {
    format!("-- name: setup\nDO $$ BEGIN EXECUTE format('{sql}', 'pub' || 'lic'); END $$;")
}

#[test]
fn each_way_out_is_refused_at_its_line_and_changes_nothing() {
    let (server, home) = shop();
    let before = server.admin_of("shop").sql(STATE);
    let setup = |sql: &str| format!("-- name: setup\n{sql}");

    for sections in [
        setup("SELECT pg_catalog.setval('public.tasks_id_seq', 1, false);"),
        setup("SELECT setval(('pub' || 'lic.tasks_id_seq')::regclass, 1);"),
        setup("ALTER TABLE jobs ADD n bigint DEFAULT nextval('public.tasks_id_seq'::regclass);"),
        setup("GRANT ALL ON DATABASE shop TO bob;"),
        setup("SELECT lo_create(0);"),
        setup("DO $$ BEGIN EXECUTE 'GRANT ALL ON DATA' || 'BASE shop TO bob'; END $$;"),
        dynamic("INSERT INTO %I.orders VALUES (1)"),
        dynamic("CREATE TABLE %I.more ()"),
        dynamic("DROP TABLE %I.orders"),
        dynamic("DROP FUNCTION %I.total"),
        dynamic("GRANT ALL ON %I.orders TO bob"),
        dynamic("GRANT ALL ON %I.orders TO bob")
            .replace("END", "EXCEPTION WHEN undefined_table THEN NULL; END"),
        dynamic("COMMENT ON FUNCTION %I.total IS ''x''"),
        dynamic("INSERT INTO %I.orders VALUES (1)")
            .replace("BEGIN", "BEGIN /* run concurrently */"),
        setup(&format!(
            "CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN COMMIT; END';\n{WRITER}"
        )),
        setup(&format!(
            "{}\nCREATE CONSTRAINT TRIGGER late AFTER INSERT ON ledger INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();",
            WRITER
                .replace("RETURNS int", "RETURNS trigger")
                .replace("RETURN 1", "RETURN NULL")
        )),
        dynamic("SELECT pg_cat' || 'alog.set' || 'val(''%I.tasks_id_seq'', 1)"),
        setup("SELECT set_config('search' || '_path', 'public', false);"),
        setup("SELECT query_to_xml('SELECT 1', true, true, '');"),
        setup("INSERT INTO U&\"pub\\006cic\".orders VALUES (1);"),
        setup("DO E'BEGIN INSERT INTO pub\\x6cic.orders VALUES (1); END';"),
        setup(
            "CREATE FUNCTION f(regclass, bigint) RETURNS bigint LANGUAGE internal AS 'setval_oid';",
        ),
        setup("SELECT pg_notify('orders', '1');"),
        setup("NOTIFY orders;"),
        setup("VACUUM (FULL);"),
        setup("UPDATE pg_settings SET setting = 'public' WHERE name LIKE 'search%';"),
        dynamic("CREATE %2$s %1$I_2").replace("'lic')", "'lic', 'SCHEMA')"),
        setup(&format!("{WRITER}\n-- name: complete\nSELECT note();")),
        setup(&format!("{WRITER}\n-- name: connect\nSELECT note();")),
        setup(&format!(
            "{WRITER}\nALTER TABLE ledger ADD n int DEFAULT note();"
        )),
    ] {
        home.write("mine.sql", format!("-- extends: fenced\n{sections}"));
        home.run(&["run", "lease-race", "--design", "mine.sql"])
            .exits(2)
            .says("outside the scratch schema");
        assert_eq!(server.admin_of("shop").sql(STATE), before, "{sections}");
    }

    let start = dynamic("INSERT INTO %I.orders VALUES (1)").replace("setup", "start");
    home.write("mine.sql", format!("-- extends: fenced\n{start}"));
    home.run(&["load", "--jobs", "5", "--design", "mine.sql"])
        .exits(2)
        .says("outside the scratch schema");
    assert_eq!(server.admin_of("shop").sql(STATE), before);
}

#[test]
fn rules_and_sequences_of_its_own_work() {
    let (_server, home) = shop();
    home.write(
        "mine.sql",
        "-- extends: fenced\n-- name: setup
         CREATE TABLE audit (id bigserial, n bigint); CREATE TABLE copies (n bigint); CREATE SEQUENCE counter;
         CREATE RULE copy AS ON INSERT TO audit DO ALSO INSERT INTO copies VALUES (NEW.n);
         INSERT INTO audit (n) VALUES (nextval('counter'));",
    );
    home.scenario("design = 'mine.sql'", "sql SELECT count(*) FROM copies");

    home.run(&["run", "s.toml", "--repeat", "2"])
        .exits(0)
        .says("count = 1")
        .says("1 distinct trace");
}
