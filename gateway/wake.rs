//! Polling what seldom happens only when it may have happened.
//!
//! A task is woken for each event of a stream, and then polls all that it waits for: timers, a stop, a shutdown. Between
//! two events their code and data have left the processor's caches, so asking each costs about as much as passing the
//! event on.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// It serves one source of wake-ups, which nothing else may poll.
#[derive(Default)]
pub struct WakeFilter {
    signal: Arc<Signal>,
    /// The waker that `signal` has, while the source is pending.
    waiting: Option<Waker>,
}

#[derive(Default)]
struct Signal {
    was_woken: AtomicBool,
    task: AtomicWaker,
}

impl WakeFilter {
    /// Calls `poll`, unless that was pending the last time and has not asked to be polled again.
    #[inline]
    pub fn poll<T>(
        &mut self,
        context: &Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let is_same_task = self.waiting.as_ref().is_some_and(|waker| waker.will_wake(context.waker()));
        if is_same_task && !self.signal.was_woken.load(Ordering::SeqCst) {
            return Poll::Pending;
        }
        self.signal.was_woken.store(false, Ordering::SeqCst);
        self.signal.task.register(context.waker());
        let polled = poll(&mut Context::from_waker(&Waker::from(Arc::clone(&self.signal))));
        self.waiting = polled.is_pending().then(|| context.waker().clone());
        polled
    }
}

/// `future`, behind a filter of its own.
pub async fn seldom<F: Future>(future: F) -> F::Output {
    let (mut future, mut filter) = (pin!(future), WakeFilter::default());
    poll_fn(|context| filter.poll(context, |context| future.as_mut().poll(context))).await
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[test]
    fn a_pending_source_is_left_alone_until_it_wakes_or_the_task_changes() {
        let [first, second] = [(); 2].map(|()| Waker::from(Arc::new(Signal::default())));
        let (mut filter, mut wakers) = (WakeFilter::default(), Vec::new());
        let mut poll = |task: &Waker, wakers: &mut Vec<Waker>| {
            let polled = filter.poll(&Context::from_waker(task), |context| {
                wakers.push(context.waker().clone());
                Poll::<()>::Pending
            });
            assert!(polled.is_pending());
            wakers.len()
        };
        assert_eq!([poll(&first, &mut wakers), poll(&first, &mut wakers)], [1, 1]);
        wakers[0].wake_by_ref();
        assert_eq!([poll(&first, &mut wakers), poll(&first, &mut wakers)], [2, 2]);
        assert_eq!(poll(&second, &mut wakers), 3);
    }

    #[tokio::test]
    async fn no_wake_up_is_lost() {
        let (sender, mut numbers) = mpsc::channel(1);
        std::thread::spawn(move || (0..2000).try_for_each(|number| sender.blocking_send(number)));
        let summing = async {
            let mut sum = 0;
            while let Some(number) = numbers.recv().await {
                sum += number;
            }
            sum
        };
        assert_eq!(seldom(summing).await, 1_999_000);
    }
}
