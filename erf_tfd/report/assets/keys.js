// The keyboard's shortcuts.

function onKey(event, table) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const step = (by) => () => {
    table.choose(table.place + by, event.repeat);
    table.chosenRow()?.focus({ preventScroll: true });
  };
  const mark = (name) => () => event.repeat || shown.mark?.(name, event.shiftKey);
  const play = (by) => () => shown.play?.(by);

  const { target } = event;
  const actions = { arrowdown: step(1), arrowup: step(-1) };
  if (target.matches("#search")) actions.enter = step(0);
  else {
    Object.assign(actions, { j: step(1), k: step(-1), p: play(0), "/": () => find("#search").focus() });
    Object.assign(actions, { f: mark("forged"), g: mark("genuine"), u: mark("unsure") });
    if (!target.matches("video")) Object.assign(actions, { arrowright: play(1), arrowleft: play(-1) });
    if (target.matches("body, tr")) actions.enter = play(0);
  }
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}
