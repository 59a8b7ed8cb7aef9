//! Why jobs have ended, wait or hang, and the nodes that fail them.

mod arrays;
mod black_holes;
mod post_mortems;
mod sick;
