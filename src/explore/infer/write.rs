//! Writes out what inference has found, in two forms: the text of a design, and a few sentences from which
//! the user can check that the tables were read correctly.
//!
//! The design has a `jobs` query, the `effects` queries and, where it can, a rule that every subject gets
//! its job. The sentences also go into its opening comment. The two forms must say the same thing.

use super::effects::Effects;
use super::holder::Holder;
use super::job_view::JobView;
use super::key::{literal, value_sql};
use super::last_failure::LastFailure;
use super::lease::{Lease, LeaseEnd};
use super::runs::LONGEST_WAIT;
use super::states::States;
use crate::model::JobState;
use crate::util::text;

const WHY_ALLOWED: &str = "\
/* This design promises only what your users would notice: an effect that is doubled or lost, a second
   call to an outside service, and a job that never ends. A worker may go on after its lease has ended,
   as long as no harm comes of it. To forbid that too, take a guarantee off the next line. */
-- allows: no_stale_write, exclusive_lease, rising_token
";

const HOW_TO_ADD_A_RULE: &str = "
/* A rule of your own is a query that returns a row for each thing that is wrong. An `invariant` is checked
   after every commit, and a `finally` rule once the queue is quiet. Add one below this comment, like this:

   -- name: invariant paid_is_charged
   SELECT id FROM orders WHERE status = 'paid'
     AND NOT EXISTS (SELECT FROM outside_calls WHERE acted AND key = 'order-' || orders.id);
*/
";

/// All that the runs have shown. This file turns it into SQL and into sentences.
pub struct Reading {
    pub view: JobView,
    pub states: States,
    pub holder: Holder,
    pub lease: Lease,
    pub effects: Effects,
    pub last_failure: LastFailure,
    /// The ids of the rows that `--setup` put in the table of subjects. They never had a job.
    pub seeded_subjects: Vec<String>,
}

impl Reading {
    pub fn summary(&self) -> Vec<String> {
        let tables = &self.view.tables;
        let mut lines = vec![self.jobs_in_words(), self.states_in_words()];

        let columns = [("owner", &self.holder.owner), ("token", &self.holder.token)];
        let columns = columns.iter().filter_map(|(role, field)| {
            Some(format!(" Its {role} is in {}.", field.as_ref()?.name))
        });
        lines.push(self.lease_in_words() + &String::from_iter(columns));

        let calls = self
            .effects
            .calls
            .iter()
            .map(|(route, _)| format!("calls {route}"));
        let parts = self.effects.parts.iter().map(|part| part.words.clone());
        lines.push(format!(
            "A job must do this exactly once: it {}.",
            Vec::from_iter(calls.chain(parts)).join(", and ")
        ));

        if let Some(subject) = self.view.subject.filter(|_| self.rule().is_some()) {
            lines.push(format!(
                "Each new row of {} must get its job.",
                tables[subject].sql
            ));
        }
        let mut ignored = self.effects.ignored.clone();
        ignored.sort_by_key(|(_, why)| *why);
        for group in ignored.chunk_by(|one, other| one.1 == other.1) {
            let names = text::list(group.iter().map(|(table, _)| &tables[*table].sql));
            lines.push(format!("Not judged, because {}: {names}.", group[0].1));
        }
        lines
    }

    fn jobs_in_words(&self) -> String {
        let view = &self.view;
        let mut words = format!("A job is a row of {}", view.tables[view.table].sql);
        words.extend(
            view.filter
                .iter()
                .map(|filter| format!(" with {}", filter.sql())),
        );
        if let Some(subject) = view.subject {
            let place = if view.id.is_whole_column() {
                "in"
            } else {
                "inside"
            };
            words += &format!(
                ". It goes by the id of its row in {}, which is {place} {}",
                view.tables[subject].sql, view.id.column.name
            );
        }
        words + "."
    }

    fn states_in_words(&self) -> String {
        let mut states: Vec<_> = match &self.states {
            States::Column(field, values) => {
                let mut states: Vec<_> = values.iter().map(|(_, state)| *state).collect();
                states.dedup();
                let words = |state| {
                    let own = values
                        .iter()
                        .filter(|(_, own)| *own == state)
                        .map(|(value, _)| value_sql(value));
                    format!(
                        "{state} when {} is {}",
                        field.name,
                        Vec::from_iter(own).join(" or ")
                    )
                };
                states.into_iter().map(words).collect()
            }
            States::Conditions(conditions) => conditions
                .iter()
                .map(|(condition, state)| format!("{state} when {}", condition.words))
                .collect(),
        };
        states.extend(
            (!self.states.has(JobState::Succeeded))
                .then(|| "succeeded when its row is gone".into()),
        );

        let last_failure = match &self.last_failure {
            LastFailure::KeepsRow => String::new(),
            LastFailure::RecordsIn { table, .. } => format!(
                " A failed job is recorded in {}.",
                self.view.tables[*table].sql
            ),
            LastFailure::LosesJob => {
                " A job that fails is deleted, which counts as losing it.".into()
            }
            LastFailure::Discards { attempts } => format!(
                " It is deleted after {attempts} failed attempts, so a job that always fails is not tried."
            ),
        };
        format!("It is {}.{last_failure}", text::list(states))
    }

    fn lease_in_words(&self) -> String {
        match &self.lease.end {
            LeaseEnd::WithConnection => {
                "It has no lease: a dead worker's job is free at once.".into()
            }
            LeaseEnd::Never => {
                format!("It has no lease: nobody took a dead worker's job over in {LONGEST_WAIT}.")
            }
            LeaseEnd::Within(length) => {
                format!("A dead worker's job was taken over within about {length}.")
            }
            LeaseEnd::At(time, length) => format!("Its lease lasts {length}, until {}.", time.name),
            LeaseEnd::Since(time, length) => {
                format!("Its lease lasts {length} from {}.", time.name)
            }
        }
    }

    pub fn design(&self) -> String {
        // A name or a route must not end the comment, nor open another inside it.
        let in_comment = |line: &String| {
            text::printable(line)
                .replace("*/", "* /")
                .replace("/*", "/ *")
        };
        let summary: Vec<_> = self
            .summary()
            .iter()
            .flat_map(|line| text::wrap(&in_comment(line), 100))
            .collect();
        let mut design = format!(
            "-- title: Inferred by watching the programs\n/* {} */\n",
            summary.join("\n   ")
        );

        design.extend(
            self.lease
                .length()
                .map(|length| format!("-- lease: {length}\n")),
        );
        if matches!(self.last_failure, LastFailure::Discards { .. }) {
            design += "-- without: poison\n";
        }
        design +=
            &format!("\n{WHY_ALLOWED}\n-- name: schema\n/* The programs make the tables. */\n");
        design += &format!(
            "\n-- name: jobs\n{};\n\n-- name: effects\n",
            self.jobs_query()
        );

        let tables = self
            .effects
            .parts
            .iter()
            .flat_map(|part| part.queries.clone());
        design.extend(
            tables
                .chain(self.effects.call_queries())
                .map(|query| format!("{query};\n")),
        );
        design.extend(
            self.rule()
                .map(|query| format!("\n-- name: finally nothing_forgotten\n{query};\n")),
        );
        design + HOW_TO_ADD_A_RULE
    }

    fn jobs_from(&self) -> String {
        let filter = self
            .view
            .filter
            .as_ref()
            .map(|filter| format!(" WHERE {}", filter.sql()));
        format!(
            "FROM {} j{}",
            self.view.tables[self.view.table].sql,
            filter.unwrap_or_default()
        )
    }

    fn jobs_query(&self) -> String {
        let expires = match &self.lease.end {
            LeaseEnd::At(time, _) => Some(time.sql.clone()),
            LeaseEnd::Since(time, length) => Some(format!(
                "{} + interval '{} seconds'",
                time.sql,
                length.as_secs_f64()
            )),
            _ => None,
        };
        // Each column, with the only state in which its value means anything.
        let columns = [
            (
                "owner",
                Some("running"),
                self.holder.owner.as_ref().map(|field| field.sql.clone()),
            ),
            (
                "token",
                None,
                self.holder.token.as_ref().map(|field| field.sql.clone()),
            ),
            ("expires_at", Some("running"), expires),
            (
                "due_at",
                Some("queued"),
                self.lease.due.as_ref().map(|time| time.sql.clone()),
            ),
        ];

        let mut list = vec![
            format!("{} AS job", self.view.id.sql("j.")),
            "s.state".into(),
        ];
        for (name, state, sql) in columns {
            list.extend(sql.map(|sql| match state {
                Some(state) => format!("CASE s.state WHEN '{state}' THEN {sql} END AS {name}"),
                None => format!("{sql} AS {name}"),
            }));
        }
        let view = &self.view;
        let mut query = format!(
            "SELECT {}\nFROM {} j,\n     LATERAL (SELECT {} AS state) s",
            list.join(",\n       "),
            view.tables[view.table].sql,
            self.state_sql()
        );
        query.extend(
            view.filter
                .iter()
                .map(|filter| format!("\nWHERE j.{}", filter.sql())),
        );

        if let LastFailure::RecordsIn { table, job, filter } = &self.last_failure {
            query += &format!(
                "\nUNION ALL\nSELECT {}, 'failed'{} FROM {}",
                job.sql(""),
                ", NULL".repeat(list.len() - 2),
                view.tables[*table].sql
            );
            query.extend(
                filter
                    .iter()
                    .map(|filter| format!(" WHERE {}", filter.sql())),
            );
        }
        match view.has_row_for_each_attempt {
            true => format!(
                "SELECT DISTINCT ON (job) * FROM (\n{query}\n) AS attempts\nORDER BY job, state <> 'running', state <> 'queued', state <> 'failed'"
            ),
            false => query,
        }
    }

    fn state_sql(&self) -> String {
        const BREAK: &str = "\n                ";
        let (subject, arms, otherwise): (_, Vec<_>, _) = match &self.states {
            States::Column(field, values) => (
                format!(" {}", field.sql),
                values
                    .iter()
                    .map(|(value, state)| (value_sql(value), state))
                    .collect(),
                format!("{}::text", field.sql),
            ),
            States::Conditions(conditions) if conditions.is_empty() => return "'queued'".into(),
            States::Conditions(conditions) => (
                String::new(),
                conditions
                    .iter()
                    .map(|(condition, state)| (condition.sql.clone(), state))
                    .collect(),
                "'queued'".into(),
            ),
        };
        let arms: String = arms
            .iter()
            .map(|(test, state)| format!("{BREAK}WHEN {test} THEN '{state}'"))
            .collect();
        format!("CASE{subject}{arms}{BREAK}ELSE {otherwise} END")
    }

    /// The query of the `nothing_forgotten` rule. It returns the subjects, such as orders, that have
    /// neither a job nor its effect.
    fn rule(&self) -> Option<String> {
        let table = &self.view.tables[self.view.subject?];
        let id = &table.id_column()?.sql;
        let effect = self.effects.parts.iter().find(|part| part.names_job)?;
        let mut rule = format!(
            "SELECT {id}::text FROM {}\nEXCEPT SELECT {} {}\nEXCEPT ({})",
            table.sql,
            self.view.id.sql("j."),
            self.jobs_from(),
            effect.queries[0]
        );
        if !self.seeded_subjects.is_empty() {
            let ids = self
                .seeded_subjects
                .iter()
                .map(|id| format!("({})", literal(id)));
            rule += &format!("\nEXCEPT VALUES {}", text::list(ids));
        }
        if let LastFailure::RecordsIn { table, job, filter } = &self.last_failure {
            rule += &format!(
                "\nEXCEPT SELECT {} FROM {}",
                job.sql(""),
                self.view.tables[*table].sql
            );
            rule.extend(
                filter
                    .iter()
                    .map(|filter| format!(" WHERE {}", filter.sql())),
            );
        }
        Some(rule)
    }
}
