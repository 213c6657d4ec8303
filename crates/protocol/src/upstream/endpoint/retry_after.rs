//! How long an upstream that is busy has asked to be left alone.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{Response, StatusCode};

use crate::wire::headers;

/// The pause that `response` asks for, in seconds or as a date.
pub fn of<B>(response: &Response<B>) -> Option<Duration> {
    let is_busy = matches!(
        response.status(),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
    );
    let header = |name| Some(headers::text(response.headers(), &name)?.trim());
    let value = is_busy.then(|| header(RETRY_AFTER))??;
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // The date is on the server's clock, which may differ from ours.
    let now = header(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let until = httpdate::parse_http_date(value).ok()?;
    Some(until.duration_since(now.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_both_forms_and_on_the_servers_clock() {
        for (status, value, seconds) in [
            (429, "7", Some(7.0)),
            (503, " 0.5", Some(0.5)),
            (429, "Mon, 01 Jan 2001 00:00:09 GMT", Some(9.0)),
            (429, "Sun, 31 Dec 2000 00:00:00 GMT", Some(0.0)),
            (429, "-1", None),
            (429, "inf", None),
            (429, "soon", None),
            (202, "7", None),
        ] {
            let response = Response::builder().status(status).header(RETRY_AFTER, value);
            let response = response.header(DATE, "Mon, 01 Jan 2001 00:00:00 GMT").body(()).unwrap();
            assert_eq!(of(&response), seconds.map(Duration::from_secs_f64), "{value}");
        }
    }
}
