//! HTTP by hand, since a library will not send a body that never ends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use custody_e2e::{Server, WAIT_TIMEOUT};

/// The size of a body that goes on until it is answered. No memory cap would let it be kept.
pub const ENDLESS: usize = usize::MAX;

/// Sends `text`, filled up with spaces to `size`, and returns the whole answer. Like most clients,
/// it reads nothing before it has sent all.
pub fn send(server: &Server, request: &str, token: &str, text: &str, size: usize) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let size = size.max(text.len());
    let framing = match size {
        ENDLESS => "transfer-encoding: chunked\r\n\r\nffffffffffff\r\n".into(),
        _ => format!("content-length: {size}\r\n\r\n"),
    };
    let start = format!(
        "{request} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
         authorization: Bearer {token}\r\ncontent-type: application/json\r\n{framing}{text}"
    );
    let (mut upload, rest) = (stream.try_clone().unwrap(), size - text.len());
    let sending =
        thread::spawn(move || upload.write_all(start.as_bytes()).and_then(|()| fill(upload, rest)));
    if size == ENDLESS {
        stream.peek(&mut [0]).and_then(|_| stream.shutdown(Shutdown::Write)).ok();
    } else if let Err(error) = sending.join().unwrap() {
        return format!("the upload was cut off: {error}");
    }
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).ok();
    String::from_utf8_lossy(&answer).into_owned()
}

/// Starts an API that answers `/SIZE` with that many bytes, and gives its address.
pub fn api() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream))));
    url
}

fn answer(mut stream: TcpStream) -> io::Result<()> {
    let mut request = BufReader::new(&stream);
    let lines = (&mut request).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let number_after = |prefix| {
        head.iter().find_map(|line| line.strip_prefix(prefix)?.split(' ').next()?.parse().ok())
    };
    let length: usize = number_after("content-length: ").unwrap_or(0);
    io::copy(&mut request.take(length as u64), &mut io::sink())?;
    stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
    fill(stream, number_after("POST /").unwrap_or(0))
}

fn fill(mut stream: TcpStream, size: usize) -> io::Result<()> {
    let block = [b' '; 64 << 10];
    (0..size)
        .step_by(block.len())
        .try_for_each(|sent| stream.write_all(&block[..block.len().min(size - sent)]))
}

pub fn tool_call(tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}
