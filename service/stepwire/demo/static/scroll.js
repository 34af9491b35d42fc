/** Keeps a box at its end while its content grows, unless its person has scrolled up. */
export function followEnd(box) {
  let following = true;
  let lastTop = 0;
  const toEnd = () => {
    following = true;
    box.scrollTop = box.scrollHeight;
    lastTop = box.scrollTop;
  };
  box.addEventListener("scroll", () => {
    if (box.scrollHeight - box.scrollTop - box.clientHeight < 24) following = true;
    else if (box.scrollTop < lastTop) following = false;
    lastTop = box.scrollTop;
  });
  new ResizeObserver(() => following && toEnd()).observe(box.firstElementChild);
  return toEnd;
}
