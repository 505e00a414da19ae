// The kinds of element that `$` returns. Each page adds those of its own that are more than an HTMLElement.

type ElementById<Id> = Id extends keyof ElementsById ? ElementsById[Id] : HTMLElement;

interface ElementsById {
  done: HTMLProgressElement;
  figure: HTMLSelectElement;
  find: HTMLInputElement;
  "find-rank": HTMLButtonElement;
  from: HTMLInputElement;
  "loss-chart": Plotly.PlotlyHTMLElement;
  more: HTMLButtonElement;
  "report-chart": Plotly.PlotlyHTMLElement;
  routine: HTMLInputElement;
  scale: HTMLSelectElement;
  to: HTMLInputElement;
}
