// The kinds of join.html's elements, for `$`.

interface ElementsById {
  action: HTMLButtonElement;
  "own-name": HTMLInputElement;
  cores: HTMLSelectElement;
}
