//! Moving the work on a large request or response off its connection's thread.
//!
//! Copying, masking and serialising many megabytes takes long enough for other streams to notice. So a future is polled
//! in place while its data is small, and on the runtime's blocking threads while that is large. It has such a thread only
//! for one poll, and never while it waits.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use tokio::task::{JoinHandle, spawn_blocking, yield_now};

/// Less than this is read in a few milliseconds.
pub(super) const LARGE_REQUEST_BYTES: usize = 1 << 20;
/// A call is gone over many more times than a request.
pub(super) const LARGE_RESPONSE_BYTES: usize = 128 << 10;

/// With this, an [`Offloadable`] future says where it wants to be polled.
#[derive(Clone, Default)]
pub(super) struct Offload(Arc<Signals>);

#[derive(Default)]
struct Signals {
    is_on: AtomicBool,
    /// Since the latest poll on another thread began.
    was_woken: AtomicBool,
    task: AtomicWaker,
}

pub(super) struct Offloadable<F> {
    state: State<F>,
    signals: Arc<Signals>,
}

enum State<F> {
    Here(Pin<Box<F>>),
    /// The poll gives the future back unless that has ended.
    Away(JoinHandle<Option<Pin<Box<F>>>>),
    Ended,
}

impl Offload {
    pub fn new(is_on: bool) -> Self {
        Self(Arc::new(Signals { is_on: is_on.into(), ..Signals::default() }))
    }

    /// If that turns it on, what follows runs on another thread.
    pub async fn set(&self, is_on: bool) {
        if self.0.is_on.load(Ordering::Relaxed) != is_on {
            self.0.is_on.store(is_on, Ordering::Relaxed);
            yield_now().await;
        }
    }

    pub fn run<F>(&self, future: F) -> Offloadable<F> {
        Offloadable { state: State::Here(Box::pin(future)), signals: Arc::clone(&self.0) }
    }
}

impl<F> Offloadable<F> {
    /// Whether another thread is polling it.
    pub fn is_away(&self) -> bool {
        matches!(self.state, State::Away(_))
    }
}

/// Once it has ended, it stays ready.
impl<F: Future<Output = ()> + Send + 'static> Future for Offloadable<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { state, signals } = self.get_mut();
        loop {
            match state {
                State::Ended => return Poll::Ready(()),
                State::Here(future) if !signals.is_on.load(Ordering::Relaxed) => {
                    ready!(future.poll_unpin(context));
                    *state = State::Ended;
                }
                State::Here(_) => {
                    let State::Here(mut future) = std::mem::replace(state, State::Ended) else { continue };
                    signals.was_woken.store(false, Ordering::SeqCst);
                    let waker = Waker::from(Arc::clone(signals));
                    *state = State::Away(spawn_blocking(move || {
                        future.poll_unpin(&mut Context::from_waker(&waker)).is_pending().then_some(future)
                    }));
                }
                State::Away(polling) => match ready!(polling.poll_unpin(context)) {
                    Ok(None) => *state = State::Ended,
                    Ok(Some(future)) => {
                        *state = State::Here(future);
                        signals.task.register(context.waker());
                        if signals.was_woken.load(Ordering::SeqCst) {
                            context.waker().wake_by_ref();
                        }
                        return Poll::Pending;
                    }
                    Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    // The runtime is stopping, and drops this task next.
                    Err(_) => return Poll::Pending,
                },
            }
        }
    }
}

impl Wake for Signals {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tokio::sync::{mpsc, oneshot};

    use super::*;

    #[tokio::test]
    async fn a_future_leaves_its_thread_and_comes_back() {
        let (offload, here) = (Offload::default(), thread::current().id());
        let (own, (sender, places)) = (offload.clone(), std::sync::mpsc::channel());
        let work = async move {
            for is_on in [false, true, false] {
                own.set(is_on).await;
                sender.send(thread::current().id() == here).unwrap();
            }
        };
        offload.run(work).await;
        assert_eq!(places.iter().collect::<Vec<_>>(), [true, false, true]);
    }

    #[tokio::test]
    async fn no_wake_up_is_lost() {
        let ((sender, mut numbers), (done, sum)) = (mpsc::channel(1), oneshot::channel());
        thread::spawn(move || (0..2000).try_for_each(|number| sender.blocking_send(number)));
        let work = async move {
            let mut sum = 0;
            while let Some(number) = numbers.recv().await {
                sum += number;
            }
            done.send(sum).unwrap();
        };
        Offload::new(true).run(work).await;
        assert_eq!(sum.await, Ok(1_999_000));
    }
}
