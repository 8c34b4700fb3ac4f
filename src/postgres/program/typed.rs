//! The parameters and rows of a program's statements, with their types, for the trace.
//!
//! On the wire a value does not say its type. The types come in the server's answer to a
//! `Describe`, which many drivers send only once for a statement that they then run many times. So
//! each prepared statement has one [`Description`], which all its uses share, and an [`TypedValues`]
//! follows the server's answers to fill it in.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use serde_json::Value as Json;
use tokio_postgres::types::{FromSql, Oid, Type};

use super::secrets::Secrets;
use super::values::{self, Column};
use super::wire::Message;
use crate::format::trace::fields::{self, Fields};
use crate::model::value::Value;
use crate::util::limits;

/// What is known so far of a statement's types.
#[derive(Default)]
pub struct Description {
    params: Vec<Oid>,
    columns: Vec<Column>,
}

pub type SharedDescription = Rc<RefCell<Description>>;

impl Description {
    /// From the end of a `Parse` message, where the client may declare the types of parameters.
    pub fn declared(body: Bytes) -> SharedDescription {
        Rc::new(RefCell::new(Self {
            params: type_ids(body),
            columns: Vec::new(),
        }))
    }
}

/// A statement with its parameters bound. The default stands for a simple query, which has none.
#[derive(Clone, Default)]
pub struct Portal {
    pub description: SharedDescription,
    params: Vec<Option<Bytes>>,
    param_formats: Formats,
    result_formats: Formats,
}

impl Portal {
    /// From the rest of a `Bind` message, after its two names.
    pub fn bind(description: SharedDescription, mut body: Bytes) -> Option<Self> {
        Some(Self {
            description,
            param_formats: Formats::take(&mut body)?,
            params: values::take_fields(&mut body)?,
            result_formats: Formats::take(&mut body)?,
        })
    }

    pub fn params(&self) -> &[Option<Bytes>] {
        &self.params
    }
}

/// Which values are binary. With no code all are text, and a single code applies to all.
#[derive(Clone, Default)]
struct Formats(Vec<u16>);

impl Formats {
    fn take(body: &mut Bytes) -> Option<Self> {
        let count = body.try_get_u16().ok()?;
        let codes = (0..count).map(|_| body.try_get_u16().ok());
        codes.collect::<Option<_>>().map(Self)
    }

    fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }
}

/// A message of the client's whose answer holds types or rows.
pub enum Request {
    Describe(SharedDescription),
    Execute(Portal),
    /// A `BEGIN` or an ORM's lookup in the catalog, which the trace leaves out.
    ExecuteUnrecorded,
    /// A simple query. It may hold several statements, each of which describes its own rows.
    Query(Portal),
}

/// One batch's requests, and the rows that have come back for them.
#[derive(Default)]
pub struct TypedValues {
    /// The server answers requests in order, so its next message belongs to the first of these.
    unanswered: VecDeque<Request>,
    executed: Vec<Portal>,
    rows: Vec<Fields>,
    /// The first row as text, such as "id = 1, token = 2", with the columns in the query's order.
    pub first_row: Option<String>,
    credentials: Rc<Secrets>,
}

impl TypedValues {
    pub fn new(credentials: Rc<Secrets>) -> Self {
        Self {
            credentials,
            ..Self::default()
        }
    }

    pub fn credentials(&self) -> &Secrets {
        &self.credentials
    }

    pub fn ask(&mut self, request: Request) {
        if let Request::Execute(portal) = &request {
            self.executed.push(portal.clone());
        }
        self.unanswered.push_back(request);
    }

    pub fn note_answer(&mut self, message: &Message) {
        let body = message.body.clone();

        match (self.unanswered.front(), message.tag) {
            (Some(Request::Describe(description)), b't') => {
                description.borrow_mut().params = type_ids(body)
            }
            (Some(Request::Describe(description)), b'T' | b'n') => {
                description.borrow_mut().columns = values::columns(body).unwrap_or_default();
                self.unanswered.pop_front();
            }
            (Some(Request::Query(portal)), b'T') => {
                portal.description.borrow_mut().columns = values::columns(body).unwrap_or_default()
            }
            (Some(Request::Execute(portal) | Request::Query(portal)), b'D')
                if self.rows.len() < limits::STEP_ROWS =>
            {
                let row = self.row(portal, body);
                self.first_row
                    .get_or_insert_with(|| values::assignments(row.iter().cloned()));
                self.rows.push(fields::collect(row));
            }
            (Some(Request::Execute(_) | Request::ExecuteUnrecorded), b'C' | b'I' | b's') => {
                self.unanswered.pop_front();
            }
            _ => {}
        }
    }

    /// The parameters, named `$1`, `$2` and so on.
    pub fn params(&self) -> Fields {
        fields::collect(self.named_params())
    }

    /// "$1 = 7, $2 = pay". Call it once the reply has come, since that may give their types.
    pub fn params_in_words(&self) -> String {
        values::assignments(self.named_params())
    }

    fn named_params(&self) -> impl Iterator<Item = (String, Json)> {
        self.executed.iter().flat_map(move |portal| {
            portal.params.iter().enumerate().map(move |(index, raw)| {
                let ty = portal.description.borrow().params.get(index).copied();
                let is_binary = portal.param_formats.is_binary(index);
                (format!("${}", index + 1), self.json(raw, ty, is_binary))
            })
        })
    }

    pub fn rows(&self) -> &[Fields] {
        &self.rows
    }

    fn row(&self, portal: &Portal, mut body: Bytes) -> Vec<(String, Json)> {
        let description = portal.description.borrow();
        let cells = values::take_fields(&mut body).unwrap_or_default();

        Vec::from_iter(cells.iter().enumerate().map(|(index, raw)| {
            let column = description.columns.get(index);
            let name = column.map_or_else(|| format!("column{}", index + 1), |c| c.name.clone());
            let is_binary = portal.result_formats.is_binary(index);
            (name, self.json(raw, column.map(|c| c.ty), is_binary))
        }))
    }

    fn json(&self, raw: &Option<Bytes>, ty: Option<Oid>, is_binary: bool) -> Json {
        let Some(raw) = raw else { return Json::Null };
        let ty = ty.and_then(Type::from_oid);

        let json = match (ty, is_binary) {
            (Some(ty), true) => {
                Value::from_sql(&ty, raw).map_or(Json::Null, |value| fields::from_binary(&value))
            }
            (None, true) => values::guess(raw).into(),
            (ty, false) => {
                fields::from_text(&ty.unwrap_or(Type::TEXT), &String::from_utf8_lossy(raw))
            }
        };
        self.credentials.hide_in_json(json)
    }
}

/// Reads a count, and then that many type ids.
fn type_ids(mut body: Bytes) -> Vec<Oid> {
    let count = body.try_get_u16().unwrap_or(0);
    (0..count).map_while(|_| body.try_get_u32().ok()).collect()
}
