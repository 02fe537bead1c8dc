//! Running a task until it has nothing left to do.
//!
//! The parts of one connection wake each other all the time. The runtime takes each such wake for a sign of more work
//! than one thread can do, and rouses another thread, which costs more than passing an event on.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// After so many polls in a row, other tasks get their turn.
const MAX_POLLS: usize = 16;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Bell {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == WAITING {
            self.task.wake();
        }
    }
}

/// Polls `work` again at once if it was woken while it was being polled.
pub(super) async fn eagerly<T>(work: impl Future<Output = T>) -> T {
    let (mut work, bell) = (pin!(work), Arc::new(Bell::default()));
    let waker = Waker::from(Arc::clone(&bell));
    let poll = |context: &mut Context<'_>| {
        bell.task.register(context.waker());
        for _ in 0..MAX_POLLS {
            bell.state.swap(POLLING, Ordering::AcqRel);
            let outcome = work.as_mut().poll(&mut Context::from_waker(&waker));
            if outcome.is_ready() || bell.state.swap(WAITING, Ordering::AcqRel) == POLLING {
                return outcome;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(poll).await
}
