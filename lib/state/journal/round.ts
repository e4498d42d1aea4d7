/** A state that changes only by facts. */
export interface Machine<State, Fact> {
  initial(): State;
  apply(state: State, fact: Fact, at: number): void;
}

/** One committed round. */
export interface Entry<Fact, Command> {
  readonly at: number;
  readonly facts: readonly Fact[];
  readonly commands: readonly Command[];
}

/**
 * A decision in progress. Facts take effect at once, so each step sees those before it. Commands wait for the commit.
 */
export class Round<State, Fact, Command> implements Entry<Fact, Command> {
  readonly facts: Fact[] = [];
  readonly commands: Command[] = [];

  constructor(
    private readonly machine: Machine<State, Fact>,
    readonly state: State,
    readonly at: number,
  ) {}

  record(fact: Fact): void {
    this.machine.apply(this.state, fact, this.at);
    this.facts.push(fact);
  }

  send(command: Command): void {
    this.commands.push(command);
  }
}
