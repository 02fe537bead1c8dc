//! The hold phase: a response's text flows on to the agent, while its calls and its end are kept back.

use std::time::Duration;

use http::Response;
use tokio::time::{Instant, timeout_at};

use super::writer::{ReplyWriter, Wait};
use crate::gate::failure::Failure;
use crate::gate::forward::{ResponseReader, UpstreamResponse};
use crate::gate::sessions::OpenSession;
use crate::wire::reply::{Progress, Round, Unreadable};

/// How long a body may stay open after its terminal event.
const LINGER: Duration = Duration::from_secs(1);

/// Reads a response to its end, and logs the request that it answers.
pub(in crate::gate) async fn hold_calls(
    response: UpstreamResponse,
    session: &OpenSession<'_>,
    writer: &mut ReplyWriter,
) -> Result<Round, Failure> {
    let (head, mut reader) = response.read();
    let round = read(head, &mut reader, writer).await;
    writer.offload_phases().await;
    let attempt = reader.into_attempt();
    let logging = match &round {
        Err(failure) if session.stop().is_none() => attempt.fail(failure),
        // A response that a stop has cut short counts as cancelled.
        _ => {
            attempt.end(round.as_ref().ok());
            return round;
        }
    };
    logging.await;
    round
}

async fn read(
    head: Response<()>,
    reader: &mut ResponseReader,
    writer: &mut ReplyWriter,
) -> Result<Round, Failure> {
    let is_hidden = writer.has_read();
    reader.check_encoding()?;
    writer.adopt(head)?;
    let (mut ends_by, mut span) = (None, None);
    loop {
        let has_more = match ends_by {
            Some(deadline) => matches!(timeout_at(deadline, reader.receive()).await, Ok(Ok(true))),
            None => {
                let is_holding =
                    is_hidden || writer.reply.progress() != Progress::Passing || writer.reply.is_mid_frame();
                writer.wait(reader.receive(), if is_holding { Wait::Gateway } else { Wait::Provider }).await?
            }
        };
        if !has_more {
            break;
        }
        reader.feed(&mut writer.reply, &mut writer.out)?;
        let progress = writer.reply.progress();
        if progress != Progress::Passing {
            span.get_or_insert_with(|| writer.span.child("hold"));
        }
        writer.send_content().await;
        writer.offload_response(writer.reply.kept_bytes()).await;
        if progress == Progress::Ended {
            ends_by.get_or_insert_with(|| Instant::now() + LINGER);
        }
    }
    match reader.feed_rest(&mut writer.reply, &mut writer.out) {
        Err(Unreadable::Malformed(_)) if ends_by.is_some() => {}
        Err(Unreadable::Malformed(_)) if writer.is_streamed() => return Err(Unreadable::Cut.into()),
        rest => rest?,
    }
    Ok(reader.end_round(&mut writer.reply)?)
}
